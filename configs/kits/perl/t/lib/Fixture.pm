# SUBGRAPH_ENGINE=Houtou runs the tests on that engine.
package Fixture;

use v5.36;

use Exporter qw(import);
use GraphQL::Subgraph;
use HTTP::Message::PSGI   qw(req_to_psgi);
use HTTP::Request::Common qw(POST);
use JSON::MaybeXS         qw(decode_json encode_json);

our @EXPORT_OK = qw(engine entities error post post_json subgraph);

sub engine () {
    return $ENV{SUBGRAPH_ENGINE} // 'Perl';
}

sub subgraph ($sdl, %options) {
    return GraphQL::Subgraph->new(sdl => $sdl, engine => engine(), %options);
}

sub error ($message) {
    return (engine() eq 'Perl' ? 'GraphQL::Error' : 'GraphQL::Houtou::Error')->new(message => $message);
}

sub entities ($subgraph, $selections, @representations) {
    my $query = "query (\$r: [_Any!]!) { _entities(representations: \$r) { $selections } }";
    return $subgraph->execute({ query => $query, variables => { r => \@representations } });
}

# Gives the status and the answer.
sub post ($subgraph, @request) {
    my ($status, undef, $body) = @{ $subgraph->to_app->(req_to_psgi(POST('/graphql', @request))) };
    return [ $status, decode_json($body->[0]) ];
}

sub post_json ($subgraph, $request, @headers) {
    return post($subgraph, 'Content-Type' => 'application/json', @headers, Content => encode_json($request));
}

1;
